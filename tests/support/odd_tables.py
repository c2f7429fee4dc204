"""Tables whose columns no rule knows."""

SWEEP = "world,shape,rate,draw,tick,gain\n" + "".join(
    f"{world},{shape},0.1,{draw},{tick},{tick + draw + len(shape)}\n"
    for world in ("Maze", "Pole")
    for shape in ("wide", "narrow")
    for draw in (0, 1)
    for tick in (100, 200, 300)
)
SWEEP_KEYS = {
    "step_key": "tick",
    "return_key": "gain",
    "seed_key": "draw",
    "config_key": "shape,rate",
    "env_key": "world",
}
HEADERLESS = {f"plain/try{seed}.csv": f"10,1\n20,{seed}\n" for seed in (3, 4, 5)}
