from tests.faults.fixtures import clean, dataset  # noqa: F401
from tests.servers import bucket, minio, slurm  # noqa: F401
