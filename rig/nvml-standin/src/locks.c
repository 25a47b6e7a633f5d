/* The kernel module's lock, which all processes share, and the calls that are not thread-safe. */
#include "standin.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Two bytes of a file. A waiting writer holds the first, which keeps new readers out. */
enum { QUEUE_BYTE, LOCK_BYTE };

static void set_lock(int fd, int byte, int type)
{
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    while (fcntl(fd, F_OFD_SETLKW, &range) && errno == EINTR) {}
}

bool wants_to_write(int function)
{
    const char *name = function_names[function];
    return strstr(name, "RunningProcess") || strstr(name, "nvmlInit");
}

int driver_lock_take(const char *calls_path, int mode, int function)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.lock", calls_path ?: "");
    int fd = calls_path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (fd < 0) {
        fputs("nvml-standin: `lock` needs NVML_STANDIN_CALLS, in a folder that can be written\n", stderr);
        abort();
    }
    int type = mode == LOCK_EXCLUSIVE || wants_to_write(function) ? F_WRLCK : F_RDLCK;
    if (mode == LOCK_READ_WRITE) set_lock(fd, QUEUE_BYTE, type);
    set_lock(fd, LOCK_BYTE, type);
    set_lock(fd, QUEUE_BYTE, F_UNLCK);
    return fd;
}

bool is_thread_safe(int function)
{
    return function != FN_nvmlDeviceGetFieldValues && function != FN_nvmlGpmSampleGet &&
           function != FN_nvmlGpmMigSampleGet;
}
