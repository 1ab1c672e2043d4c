#!/usr/bin/env bash
# Start a one-node Slurm on loopback, and check that a sweep on it equals the same sweep run here.
# It needs Debian's slurmctld, slurmd, slurm-client and munge, and root. All of its files are in a
# scratch folder, and any Slurm that the machine has already is left alone.
# Usage: check_slurm.sh PYTHON
set -euo pipefail
python=$(cd "$(dirname "$(command -v "$1")")" && pwd)/$(basename "$1")
# The daemons listen on the address of the host's name.
[[ $(getent ahostsv4 "$(hostname)") == "127.0.0.1 "* ]] ||
    { echo "$(hostname) must resolve to 127.0.0.1" >&2; exit 1; }
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
mkdir "$scratch/state" "$scratch/spool"

read -r controller_port node_port < <("$python" -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(s.getsockname()[1] for s in sockets))')
export SLURM_CONF=$scratch/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$scratch/munge.socket
StateSaveLocation=$scratch/state
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192
PartitionName=check Nodes=node Default=YES
CONF

mungekey --create --keyfile "$scratch/munge.key"
munged --foreground --key-file "$scratch/munge.key" --socket "$scratch/munge.socket" \
    --pid-file "$scratch/munged.pid" --seed-file "$scratch/munged.seed" 2>"$scratch/munged.log" &
sleep 1
slurmctld -D 2>"$scratch/slurmctld.log" &
slurmd -D -N node 2>"$scratch/slurmd.log" &
for _ in $(seq 30); do
    [ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ] && break
    sleep 1
done
[ "$(sinfo --noheader --format %t)" = idle ] || { tail "$scratch"/*.log; exit 1; }

cd "$scratch"
"$python" - <<'PYTHON'
import subprocess
from pathlib import Path

import xarray as xr

from cl_lib import sweeps


def n_jobs() -> int:
    return len(subprocess.check_output(["squeue", "--noheader", "--array", "-t", "all"]).splitlines())


def four_pairs(folder: str, **options: object) -> xr.Dataset:
    runner = sweeps.Runner(folder=folder, device="cpu", progress=True, **options)
    return sweeps.load("four_pairs", profile="quick", runner=runner)


here = four_pairs("here")
slurm = {"partition": "check", "time": 10}
xr.testing.assert_equal(four_pairs("there", slurm=slurm), here)
assert n_jobs() == here.sizes["seed"]

next(Path("there").glob("*.nc")).unlink()
xr.testing.assert_equal(four_pairs("there", slurm=slurm), here)
assert n_jobs() == here.sizes["seed"] + 1
print("Slurm's result equals the local one, and a rerun submitted only the missing piece.")
PYTHON
