"""FastAPI in front of a device that takes one request at a time. A sleep stands in for it."""

import io
import threading
import time
from typing import Annotated

from fastapi import Body, FastAPI
from PIL import Image

app = FastAPI()
device_lock = threading.Lock()


def run_model(image):
    time.sleep(0.05)
    return image.getpixel((0, 0))[0]


@app.post("/classify")
def classify(photo: Annotated[bytes, Body(media_type="image/jpeg")]):
    image = Image.open(io.BytesIO(photo)).resize((224, 224))
    with device_lock:
        label = run_model(image)
    return {"label": label}


print("READY", flush=True)
