"""A process of a test: `python -m tests.mesh.worker JOB FOLDER PROCESSES RANK PORT`."""

import os
import pickle
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jgem
from jgem import par, tgem
from jgem._host import to_numpy
from jgem._mesh.dealing import dealt
from jgem._mesh.devices import flat
from tests.mesh.cases import CHAIN, DEALT, END, HEARTBEAT, HISTORY, block, trials

SEAM = 500.0


def refusal(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except jgem.InputError as error:
        return str(error)
    return "nothing was refused"


def own_block(rows, **options):
    return block(rows, *[(0.0, SEAM), (SEAM, END)][jax.process_index()], **options)


def on_four_devices(mesh, rows):
    by_time = jgem.shard(block(rows), mesh, history=HISTORY)
    forgetful = jgem.shard(block(rows), mesh, history=1.5)
    search = jax.jit(lambda shards: tgem.search(shards, max_windows=4))
    wide = jgem.from_lists({"A": [10**12], "B": [10**12 + 1, 4 * 10**12]}, start=0, resolution=1)
    lag = tgem.structure({"B": {"A": [1]}})
    add_one = jgem.vmap_on(mesh, lambda number: number + 1)
    placed = jax.device_put(np.arange(8), jax.NamedSharding(mesh, jax.P("x")))
    with jax.set_mesh(mesh):
        in_context = tgem.fit(CHAIN.structure, by_time), add_one(np.arange(5))
    return {
        "in context": in_context,
        "placed": add_one(placed),
        "held": [int((part.data < 3).sum()) for part in by_time.shares.codes.addressable_shards],
        "search": to_numpy(search(by_time)).trimmed(),
        "trials": tgem.fit(CHAIN.structure, jgem.shard(trials(rows), mesh)),
        "wide": tgem.statistics(lag, jgem.shard(wide, mesh, history=1)),
        "forgetful search": search(jgem.shard(block(rows), mesh, history=3.0)).status,
        "forgetful fit": jax.jit(tgem.fit)(CHAIN.structure, forgetful),
        "forgetful on the host": refusal(tgem.statistics, CHAIN.structure, forgetful),
        "uncut": refusal(jgem.shard, block(rows), mesh),
    }


def in_two_processes(mesh, given):
    rows, counts, batch = given
    rank = jax.process_index()
    by_time = jgem.shard(own_block(rows), mesh, history=HISTORY)
    by_trial = jgem.shard(trials(rows, [range(7), range(7, 12)][rank]), mesh)
    fit = tgem.search(by_time)
    jgem.save(fit, "model.jgem")

    two_blocks = jgem.from_arrays(
        [rank + 0.5] * 2, ["A"] * 2, [0, 1], start=rank, end=rank + 1, resolution=0.5
    )

    def refused(events, history=HISTORY):
        return refusal(jgem.shard, events, mesh, history=history)

    return {
        "search": fit,
        "trials": tgem.fit(CHAIN.structure, by_trial),
        "batch": jgem.unstack(jgem.vmap_on(mesh, partial(tgem.fit, CHAIN.structure))(batch)),
        "weights": par.fit(counts, 0.01, mesh=mesh).model.weights,
        "dealt": dealt(lambda item, device: (item, device.id), DEALT, flat(mesh), "", False),
        "same whole log": refusal(jgem.learn, own_block(rows), mesh=mesh),
        "both observe": refused(block(rows)),
        "no process observes": refused(block(rows, *[(0.0, 400.0), (SEAM, END)][rank])),
        "events of its history": refused(own_block(rows, history=HISTORY / 2)),
        "needs history=": refused(two_blocks, None),
        "same history=": refused(own_block(rows), HISTORY - rank),
        "same resolution=": refused(own_block(rows, resolution=rank / 8)),
        "raise history=": refusal(tgem.search, jgem.shard(own_block(rows), mesh, history=3.0)),
    }


def learning(mesh, rows):
    return jgem.learn(block(rows), mesh=mesh)


def one_dies(mesh, given):
    rows, victim, blow = given
    shards = jgem.shard(own_block(rows), mesh, history=HISTORY)
    if jax.process_index() == victim:
        os.kill(os.getpid(), blow)
    jgem.save(tgem.fit(CHAIN.structure, shards), "model.jgem")


def main(job, folder, processes, rank, port):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4 // processes)
    if processes > 1:
        address = f"127.0.0.1:{port}"
        patience = HEARTBEAT if job is one_dies else 600  # so that delay is not taken for death
        jax.distributed.initialize(
            address,
            processes,
            rank,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
            heartbeat_timeout_seconds=patience,
            shutdown_timeout_seconds=patience,
        )
    os.chdir(folder)
    result = job(jax.make_mesh((2, 2), ("x", "y")), pickle.loads(Path("given").read_bytes()))
    Path(f"result{rank}").write_bytes(pickle.dumps(to_numpy(result)))


if __name__ == "__main__":
    main(globals()[sys.argv[1]], sys.argv[2], *map(int, sys.argv[3:]))
