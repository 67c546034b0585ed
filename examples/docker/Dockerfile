# Build it in seqwright's folder: docker build --file examples/docker/Dockerfile --tag seqwright .
FROM python:3.12-slim

# PyPI's torch would bring gigabytes of CUDA libraries.
RUN pip install --no-cache-dir torch --index-url https://download.pytorch.org/whl/cpu
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir '/source[serve,media]' && useradd --create-home seqwright

USER seqwright
ENV OMP_NUM_THREADS=1
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
# It refuses to start without SEQWRIGHT_API_KEY. Name the models after the image.
ENTRYPOINT ["seqwright", "serve", "--host", "0.0.0.0"]
