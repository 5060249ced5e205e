# From the project's root: docker build -f deploy/Dockerfile -t secondkey .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/secondkey uv sync --frozen --no-dev --extra tracing --no-editable --compile-bytecode

FROM python:3.11-slim-bookworm
RUN useradd --system --uid 10001 secondkey && install -d -o secondkey /data
COPY --from=build /opt/secondkey /opt/secondkey
ENV PATH=/opt/secondkey/bin:$PATH SECONDKEY_HOME=/data PYTHONUNBUFFERED=1
USER 10001
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["secondkey"]
CMD ["serve", "--host", "0.0.0.0"]
