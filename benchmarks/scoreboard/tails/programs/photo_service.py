"""Flask and Pillow make thumbnails, with no gpuvitals code.

Most uploads are under 1 megapixel. One in 20 has 12 or 16, and is decoded at its full size.
"""

import io

from flask import Flask, request
from PIL import Image

app = Flask(__name__)


@app.post("/thumbnails")
def thumbnail():
    photo = Image.open(io.BytesIO(request.get_data())).convert("RGB")
    small = photo.resize((256, 256 * photo.height // photo.width), Image.Resampling.LANCZOS)
    output = io.BytesIO()
    small.save(output, "JPEG", quality=85)
    return output.getvalue(), {"Content-Type": "image/jpeg"}


print("READY", flush=True)
