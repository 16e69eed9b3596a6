"""Stands in for a container or a virtual machine, with bubblewrap. Run as a program, it is a fake `docker`."""

import argparse
import csv
import json
import os
import sys
from pathlib import Path

PYTHON = Path(sys.executable).resolve()


def machine(command, network, tmp_bytes=2**30, read=()):
    argv = ["bwrap", "--unshare-all", "--unshare-user", "--uid", "1000", "--cap-drop", "ALL", "--die-with-parent"]
    argv += ["--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--size", str(tmp_bytes), "--tmpfs", "/tmp"]
    for path in "/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", sys.base_prefix:
        argv += ["--ro-bind-try", path, path]
    for source, target in read:
        argv += ["--ro-bind", source, target]
    argv += ["--remount-ro", "/", "--clearenv", "--setenv", "PATH", f"{PYTHON.parent}:/usr/bin:/bin"]
    return argv + ["--share-net"] * network + command


def docker(command, *arguments):
    with Path(os.environ["FAKE_DOCKER_LOG"]).open("a") as log:
        print(json.dumps([command, *arguments]), file=log)
    if command == os.environ.get("FAKE_DOCKER_FAILS"):
        sys.exit(f"docker {command} failed")
    if command != "run":
        return
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in "rm", "interactive", "read-only":
        parser.add_argument(f"--{flag}", action="store_true")
    valued = "name pull log-driver network user cap-drop security-opt tmpfs memory memory-swap pids-limit entrypoint"
    for option in [*valued.split(), "env"]:
        parser.add_argument(f"--{option}")
    parser.add_argument("--mount", action="append", default=[])
    parser.add_argument("image")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    run = parser.parse_args(arguments)
    assert run.interactive and run.read_only
    mounts = [dict(field.partition("=")[::2] for field in row) for row in csv.reader(run.mount)]
    assert all("readonly" in mount and mount["source"] in (mount["target"], "/dev/null") for mount in mounts)
    size = int(run.tmpfs.rpartition("size=")[2].removesuffix("m")) * 2**20
    read = [(mount["source"], mount["target"]) for mount in mounts]
    os.execvp("bwrap", machine([run.entrypoint, *run.arguments], run.network != "none", size, read))


if __name__ == "__main__":
    docker(*sys.argv[1:])
