from tests.servers import bucket, minio  # noqa: F401
