# The image adds under 100 MiB to its base, with Pillow for the demo and gRPC for the kubelet. It holds
# no CUDA, since the NVIDIA runtime adds the host's NVML at the start.
# --build-arg BASE=... takes any Debian-like image with Python 3.11 or later.
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS build
COPY . /src
RUN python3 -m venv /opt/gpuvitals \
    && /opt/gpuvitals/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[demo,kubernetes]" \
    && /opt/gpuvitals/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
RUN useradd --uid 10445 --no-create-home --shell /usr/sbin/nologin gpuvitals \
    && install -d -o gpuvitals -m 0700 /var/lib/gpuvitals \
    && install -d -o gpuvitals -m 1777 /run/gpuvitals
COPY --from=build /opt/gpuvitals /opt/gpuvitals
ENV PATH=/opt/gpuvitals/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    GPUVITALS_STATE_DIR=/var/lib/gpuvitals \
    NVIDIA_DRIVER_CAPABILITIES=utility
USER 10445
EXPOSE 10445
ENTRYPOINT ["gpuvitals"]
CMD ["serve"]
