"""FastAPI with an avatar route, under a tenth of the load that it could take."""

import io
from typing import Annotated

from fastapi import Body, FastAPI, Response
from PIL import Image

app = FastAPI()


@app.post("/users/{user}/avatar")
def avatar(user: int, photo: Annotated[bytes, Body(media_type="image/jpeg")]):
    output = io.BytesIO()
    Image.open(io.BytesIO(photo)).resize((96, 96)).save(output, "PNG")
    return Response(output.getvalue(), media_type="image/png")


print("READY", flush=True)
