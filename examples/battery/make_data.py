"""Write the example's made-up prices, in euros a kWh, and the home's demand, in kWh."""

import csv
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

HOURS = np.arange(24)


def bump(centre: float, width: float) -> NDArray[np.float64]:
    return np.exp(-0.5 * ((HOURS - centre) / width) ** 2)


def write_days(path: Path, days: int, random: np.random.Generator) -> None:
    """Prices are low at night and peak in the morning and evening. On sunny days they dip at noon."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["day", "hour", "price", "demand"])
        for day in range(days):
            night = -0.10 * bump(2.5, 2.5)
            morning = random.uniform(0.0, 0.12) * bump(8, 1.5)
            sun = -0.22 * (random.random() < 0.4) * bump(13, 2)
            evening = random.uniform(0.10, 0.25) * bump(random.normal(18.5, 0.7), 2)
            price = random.normal(0.26, 0.02) + night + morning + sun + evening + random.normal(0, 0.008, 24)
            demand = 0.4 + 0.8 * bump(7.5, 1.5) + 1.4 * bump(19, 2) + random.uniform(0, 0.2, 24)
            writer.writerows(zip([day] * 24, HOURS, price.round(3), demand.round(2), strict=True))


if __name__ == "__main__":
    folder, random = Path(__file__).with_name("data"), np.random.default_rng(0)
    write_days(folder / "training.csv", 200, random)
    write_days(folder / "held_out.csv", 30, random)
