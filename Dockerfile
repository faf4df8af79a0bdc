# The full image has a compiler, for platforms where a dependency has no wheel.
FROM python:3.13.7-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/unlearnd \
 && /opt/unlearnd/bin/pip install --no-cache-dir -c constraints.txt ".[avro,boosting,private,msk]"

FROM python:3.13.7-slim-bookworm
# A new volume takes the owner of the folder that it covers.
RUN useradd --uid 10001 --no-create-home unlearnd \
 && install -d -o unlearnd -m 700 /data /secrets \
 && install -d -o unlearnd -m 755 /token
COPY --from=build /opt/unlearnd /opt/unlearnd
# LightGBM needs OpenMP's library, which the slim image lacks.
COPY --from=build /usr/lib/*-linux-gnu/libgomp.so.1 /usr/lib/
ENV PATH=/opt/unlearnd/bin:$PATH UNLEARND_CONFIG=/config/unlearnd.toml NUMBA_CACHE_DIR=/tmp/numba
USER 10001
EXPOSE 8350
HEALTHCHECK --interval=15s --timeout=10s --start-period=5m \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8350/healthz')"]
ENTRYPOINT ["unlearnd"]
CMD ["serve", "--host", "0.0.0.0", "--data", "/data"]
