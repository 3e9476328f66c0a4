#!/usr/bin/env bash
# Runs a command beside a one-node Slurm of its own. Needs root, and Debian's slurm-wlm, munge and iproute2.
# The daemons listen on the loopback of a private network, and end with their process namespace.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
    exec unshare --net --uts --pid --mount-proc --fork --kill-child "$0" --inside "$@"
fi
shift
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, the resolver believes that there is no IPv4

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --seed-file "$state/munge.seed" --log-file "$state/munge.log"
slurmctld
slurmd -N localhost
for ((tries = 0; tries < 60; tries++)); do
    if [[ $(sinfo --noheader --format=%T) == idle ]]; then
        "$@" && exit
        break
    fi
    sleep 1
done
tail -n 20 "$state"/*.log >&2
exit 1
