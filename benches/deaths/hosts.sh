#!/usr/bin/env bash
# Runs a replicated job over three network namespaces as hosts, and loses something in each run.
# Usage, as root: benches/deaths/hosts.sh BINARY [nothing|process|cable|host]...
set -euo pipefail
if [[ ! -v IS_APART ]]; then
    IS_APART=1 exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
binary=$(realpath "$1")
shift
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mpicc.openmpi -O2 -DSTEPS=300 "$(dirname "$0")/victim.c" -o "$folder/victim"
cd "$folder"

mount -t tmpfs none /run
hostname front
printf '127.0.0.1 localhost\n10.0.0.9 front\n10.0.0.1 host1\n10.0.0.2 host2\n10.0.0.3 host3\n' >hosts
mount --bind hosts /etc/hosts
ip link set lo up
ip link add switch type bridge
ip address add 10.0.0.9/24 dev switch
ip link set switch up
for n in 1 2 3; do
    ip netns add host$n
    ip link add cable$n master switch up type veth peer name eth0 netns host$n
    ip -n host$n address add 10.0.0.$n/24 dev eth0
    ip -n host$n link set eth0 up
    ip -n host$n link set lo up
done
cat >login <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
END
chmod +x login
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm_rsh_agent=$folder/login
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp OMPI_MCA_mpi_yield_when_idle=1

timeout 60 mpirun.openmpi --oversubscribe -n 3 ./victim >native </dev/null
mv log native.log
for loss in "${@:-process}"; do
    echo "== losing: $loss"
    rm -f log
    ip link set cable1 up
    timeout 100 "$binary" mpirun -n 3 --replicas 2 --hosts host1,host2,host3 -- ./victim >output </dev/null &
    while [[ ! -s log ]] && kill -0 $! 2>/dev/null; do sleep 0.01; done
    case $loss in
        process) kill -KILL "$(ps -o pid=,comm= -p "$(ip netns pids host1 | paste -sd,)" | awk '$2 ~ /^@/ {print $1; exit}')" ;;
        cable) ip link set cable1 down ;;
        host) ip netns pids host1 | xargs kill -KILL ;;
    esac
    wait $! && cmp native output && cmp native.log log && echo right || echo FAILED
done
