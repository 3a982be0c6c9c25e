"""What a job can set under [methods.unet]."""

from pydantic import Field

from thermoseg.settings import Settings


class UNet(Settings):
    steps: int = Field(default=700, ge=1, le=1_000_000)  # of training, each on one small batch
    seed: int = Field(default=0, ge=0, lt=2**32)
    threads: int = Field(default=2, ge=1, le=256)  # for training; a frame is always segmented on one
