FROM python:3.11-slim AS build

# The default torch wheel brings several gigabytes of CUDA. This index has the CPU build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /source
COPY constraints.txt .
RUN python -m venv --upgrade-deps /opt/rlboard \
    && /opt/rlboard/bin/pip install --no-cache-dir --index-url "$TORCH_INDEX" --requirement constraints.txt
COPY . .
RUN /opt/rlboard/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres]'

FROM python:3.11-slim

RUN useradd --uid 1000 --create-home rlboard && install -d -o rlboard -g rlboard /data
COPY --from=build /opt/rlboard /opt/rlboard
ENV PATH=/opt/rlboard/bin:$PATH RLBOARD_DATA=/data
USER 1000
WORKDIR /home/rlboard
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
ENTRYPOINT ["rlboard"]
CMD ["serve", "--host", "0.0.0.0"]
