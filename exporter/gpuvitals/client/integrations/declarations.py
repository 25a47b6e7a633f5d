"""Every integration: the modules that it waits for, and the versions that it supports."""

from collections.abc import Mapping
from typing import NamedTuple


class Integration(NamedTuple):
    versions: str
    """Those that it has been run with. Another is tried too, and left alone if it does not fit."""
    hooks: Mapping[str, str]
    """The library's modules, each with the function in this package that adapts it."""
    repeats: bool = False
    """It patches nothing, so a later `instrument` runs it again with the new options."""


_PYTORCH = "PyTorch 2.13 to 2.14"
_PYTHON = "Python 3.11 to 3.15"

INTEGRATIONS = {
    "pillow": Integration(
        "Pillow 10.3 to 13.0",
        {"PIL.Image": "pillow.patch_image", "PIL.ImageFile": "pillow.patch_image_file"},
    ),
    "opencv": Integration("OpenCV 4.10 to 5.1", {"cv2": "opencv.patch"}),
    "torchvision": Integration(
        "torchvision 0.29",
        {
            "torchvision": "torchvision.patch",
            "torchvision.transforms.v2.functional": "torchvision.patch_v2",
        },
    ),
    "dataloader": Integration(_PYTORCH, {"torch.utils.data": "dataloader.patch"}),
    "cuda": Integration(_PYTORCH, {"torch": "cuda.watch"}, repeats=True),
    "forward": Integration(
        _PYTORCH, {"torch": "forward.patch", "torch._dynamo": "forward.hide_from_compiler"}
    ),
    "checkpoint": Integration(
        _PYTORCH,
        {
            "torch.serialization": "checkpoints.patch_torch",
            "torch.distributed.checkpoint": "checkpoints.patch_distributed",
        },
    ),
    "lightning": Integration(
        "Lightning 2.6",
        {
            "lightning.pytorch.trainer.trainer": "checkpoints.patch_lightning",
            "pytorch_lightning.trainer.trainer": "checkpoints.patch_lightning",
        },
    ),
    "transformers": Integration(
        "Transformers 5.27", {"transformers.trainer": "checkpoints.patch_transformers"}
    ),
    "futures": Integration(
        _PYTHON,
        {
            "concurrent.futures.thread": "pools.patch_thread_executor",
            "concurrent.futures.process": "pools.patch_process_executor",
        },
    ),
    "multiprocessing": Integration(_PYTHON, {"multiprocessing.pool": "pools.patch_pool"}),
    "uvicorn": Integration("uvicorn 0.30 to 0.58", {"uvicorn.config": "asgi.patch_uvicorn"}),
    "starlette": Integration(
        "Starlette 0.37 to 1.11, with FastAPI",
        {"starlette.applications": "asgi.patch_starlette", "anyio.to_thread": "asgi.patch_anyio"},
    ),
    "aiohttp": Integration("aiohttp 3.10 to 3.14", {"aiohttp.web_app": "aiohttp.patch"}),
    "gunicorn": Integration("gunicorn 22 to 27", {"gunicorn.workers.base": "wsgi.patch_gunicorn"}),
    "wsgiref": Integration(_PYTHON, {"wsgiref.handlers": "wsgi.patch_wsgiref"}),
    "flask": Integration("Flask 3.0 to 3.1", {"flask.app": "wsgi.patch_flask"}),
    "django": Integration(
        "Django 4.2 to 5.2",
        {
            "django.core.handlers.base": "django.patch_routing",
            "django.core.handlers.wsgi": "django.patch_wsgi",
            "django.core.handlers.asgi": "django.patch_asgi",
        },
    ),
}
