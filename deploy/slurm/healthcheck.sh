#!/bin/sh
# Slurm's HealthCheckProgram: drains the node when `gpuvitals doctor` finds a critical fault.
# It exits 1 only if the node should be drained and could not be. After an epilog, Slurm then drains
# the node itself.
set -u

# Slurm gives no PATH. gpuvitals.conf, beside this file, may change any of these.
export PATH=/opt/gpuvitals/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
SOURCE=auto
CHECKS=hardware,driver
FAIL_ON=critical
AUTO_RESUME=no
settings=$(dirname "$0")/gpuvitals.conf
# Without the marks of a Windows editor, which would change the values.
[ ! -e "$settings" ] || eval "$(sed '1s/^\xef\xbb\xbf//; s/\r$//' "$settings")"

node=${SLURMD_NODENAME:-$(hostname -s)}
mark=gpuvitals:

say() {
    printf '%s %s\n' "$mark" "$1" >&2
    logger -t gpuvitals-slurm -- "$1" 2>/dev/null || true
}

# Empty for a node in service.
current_reason() {
    scontrol show node "$node" | sed -n 's/^ *Reason=//p'
}

drain() {
    # An administrator's reason is kept, and so is ours: the first fault explains the later ones.
    [ -z "$(current_reason)" ] || return 0
    say "draining $node: $1"
    scontrol update "NodeName=$node" State=DRAIN "Reason=$mark $1"
}

resume() {
    case $(current_reason) in "$mark"*)
        say "resuming $node"
        scontrol update "NodeName=$node" State=UNDRAIN || true
    esac
}

output=$(mktemp) || exit 0
trap 'rm -f "$output"' EXIT
# Slurm kills a health check after 60 s.
gpuvitals doctor --source "$SOURCE" --check "$CHECKS" --fail-on "$FAIL_ON" --timeout 30s \
    >"$output" 2>&1
conclusion=$(grep -E '^(CRITICAL|WARNING|HEALTHY): ' "$output" || tail -n 1 "$output")

# The words decide, since a broken installation also exits with 1.
case $conclusion in
    CRITICAL:* | WARNING:*)
        drain "${conclusion#*: }${SLURM_JOB_ID:+ After job $SLURM_JOB_ID.}" || exit 1 ;;
    HEALTHY:*)
        [ "$AUTO_RESUME" != yes ] || [ -n "${SLURM_JOB_ID:-}" ] || resume ;;
    *)
        say "left $node as it is: $conclusion" ;;
esac
