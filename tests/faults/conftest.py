from tests.faults.fixtures import clean, dataset, held_clean  # noqa: F401
from tests.servers import bucket, minio  # noqa: F401
