"""Stock Hydra with a job that does nothing."""

import hydra


@hydra.main(version_base="1.3", config_path=None)
def job(config: object) -> None:
    pass


if __name__ == "__main__":
    job()
