"""FastAPI in front of a ResNet-18, which a lock gives to one request at a time."""

import io
import threading
from typing import Annotated

import torch
from fastapi import Body, FastAPI
from PIL import Image
from torchvision.models import resnet18
from torchvision.transforms.functional import to_tensor

app = FastAPI()
model = resnet18().eval()
model_lock = threading.Lock()


def run_model(batch):
    with torch.inference_mode():
        return model(batch).argmax().item()


@app.post("/classify")
def classify(photo: Annotated[bytes, Body(media_type="image/jpeg")]):
    batch = to_tensor(Image.open(io.BytesIO(photo)).resize((224, 224))).unsqueeze(0)
    with model_lock:
        label = run_model(batch)
    return {"label": label}


print("READY", flush=True)
