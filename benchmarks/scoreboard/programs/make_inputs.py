"""Writes the programs' input files into the current folder."""

import csv
import random
import tarfile

from PIL import Image

SIZES = {"large.jpg": (2048, 1536), "medium.jpg": (1024, 768), "small.jpg": (480, 360)}


def write_photo(name, width, height):
    # Enlarged noise compresses about as well as a photograph does.
    coarse = (width // 6, height // 6)
    noise = Image.frombytes("RGB", coarse, random.randbytes(coarse[0] * coarse[1] * 3))
    noise.resize((width, height), Image.Resampling.BICUBIC).save(name, quality=88)


def write_orders():
    with open("orders.csv", "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["customer", "country", "price", "quantity"])
        for _ in range(20_000):
            country = random.choice(["de", "fr", "jp", "us"])
            price = round(random.uniform(1, 200), 2)
            rows.writerow([random.randrange(500), country, price, random.randint(1, 9)])


def main():
    random.seed(0)
    for name, size in SIZES.items():
        write_photo(name, *size)
    for shard in range(4):
        with tarfile.open(f"shard-{shard}.tar", "w") as archive:
            for sample in range(64):
                archive.add("small.jpg", f"{shard}-{sample}.jpg")
    write_orders()


if __name__ == "__main__":
    main()
