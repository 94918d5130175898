"""The searches that are compared. Each gets the same job, the same noise and the same runs."""

import json
import math
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random

import optuna
from landscapes import Levels

RUNS = 60
MAX_SLOWDOWN = 0.05
TPE_PAIRS = 10
# Student's t for those pairs, at 2.5% on one side.
CRITICAL_T = 2.262

# Runs the job once at these levels, and gives its time and its energy.
Job = Callable[[Levels], tuple[float, float]]


def dgx_tune(program: Path, goal: str, sizes: list[int], job: Job, seed: int) -> Levels:
    """The real program, searching variables. Its job asks this process for each run's figures."""
    names = [f"K{index}" for index in range(len(sizes))]
    questions, asking = os.pipe()
    hearing, answers = os.pipe()
    levels = " ".join(f"${{{name}-0}}" for name in names)
    script = f"echo {levels} >/dev/fd/{asking}; read -r line </dev/fd/{hearing}; echo $line"
    with tempfile.TemporaryDirectory() as root:
        report = Path(root, "report.json")
        command = [str(program), "--root", root, "-q", "--format", "json", "--output", str(report)]
        command += ["optimize", "--goal", goal, "--runs", str(RUNS), "--seed", str(seed)]
        command += ["--metric", r"time (\S+)", "--direction", "lower", "--timeout", "600"]
        command += ["--energy-metric", r"energy (\S+)"]
        for name, size in zip(names, sizes, strict=True):
            command += ["--try", f"env.{name}=" + ",".join(map(str, range(1, size)))]
        command += ["--", "/bin/sh", "-c", script]
        with subprocess.Popen(command, pass_fds=[asking, hearing], env={}) as search:
            os.close(asking)
            os.close(hearing)
            answer(questions, answers, job)
        if search.returncode != 0:
            raise subprocess.CalledProcessError(search.returncode, command)
        chosen = json.loads(report.read_text())["chosen"]
    return [int(chosen.get(f"env.{name}", 0)) for name in names]


def answer(questions: int, answers: int, job: Job) -> None:
    with open(questions) as incoming, open(answers, "w", buffering=1) as outgoing:
        for number, line in enumerate(incoming):
            if number > RUNS:
                raise RuntimeError("the search has gone over its budget")
            # The warm-up must not use up a run's noise, or the rivals would meet other noise.
            time, energy = job([int(word) for word in line.split()]) if number else (1, 1)
            print("time", time, "energy", energy, file=outgoing)


def tpe(sizes: list[int], job: Job, seed: int, runs: int = RUNS) -> Levels:
    """Optuna's default sampler, which reports the best run that it has seen."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({str(index): 0 for index in range(len(sizes))})
    for _ in range(runs):
        trial = study.ask()
        levels = [
            trial.suggest_categorical(str(index), range(size)) for index, size in enumerate(sizes)
        ]
        study.tell(trial, job(levels)[0])
    return [study.best_params[str(index)] for index in range(len(sizes))]


def tpe_confirmed(sizes: list[int], job: Job, seed: int) -> Levels:
    """The same with fewer runs, and a paired t-test of its best in the rest."""
    best = tpe(sizes, job, seed, RUNS - 2 * TPE_PAIRS)
    reference = [0] * len(sizes)
    signs = [1, -1] * (TPE_PAIRS // 2)
    Random(seed).shuffle(signs)
    gains = []
    for sign in signs:
        first, second = [reference, best][::sign]
        gains.append(sign * math.log(job(first)[0] / job(second)[0]))
    error = statistics.stdev(gains) / math.sqrt(TPE_PAIRS)
    return best if statistics.mean(gains) > CRITICAL_T * error else reference


def zeus_rule(sizes: list[int], job: Job, _seed: int) -> Levels:
    """One sweep from the highest cap down, with the runs shared evenly. The lowest that passes."""
    caps = range(sizes[0])
    times = [statistics.mean(job([cap])[0] for _ in range(RUNS // len(caps))) for cap in caps]
    return [max(cap for cap in caps if times[cap] <= times[0] * (1 + MAX_SLOWDOWN))]
