# This file has not been built by the project's tests, which have no container engine.
# From the top of the checkout: docker build -f deploy/Dockerfile -t exfilwatch .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/exfilwatch && /opt/exfilwatch/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/exfilwatch /opt/exfilwatch
RUN useradd --system --uid 853 --no-create-home exfilwatch \
    && install -d -o exfilwatch -m 700 /var/lib/exfilwatch /var/cache/exfilwatch
ENV PATH=/opt/exfilwatch/bin:$PATH \
    EXFILWATCH_CACHE=/var/cache/exfilwatch \
    MPLCONFIGDIR=/var/cache/exfilwatch/matplotlib
USER 853
VOLUME ["/var/lib/exfilwatch", "/var/cache/exfilwatch"]
EXPOSE 8053 6000
# The first start compiles the hot path.
HEALTHCHECK --start-period=3m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8053/healthz')"]
ENTRYPOINT ["exfilwatch"]
CMD ["run", "--state", "/var/lib/exfilwatch", "--listen", "0.0.0.0:8053", "--dnstap", "0.0.0.0:6000"]
