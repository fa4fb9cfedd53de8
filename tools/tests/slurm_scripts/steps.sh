skip_ids
cat >job.sh <<'END'
#!/bin/bash
#SBATCH -N 2
#SBATCH --ntasks-per-node=2
#SBATCH -c 2
#SBATCH -o out
echo $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE $SLURM_NTASKS_PER_NODE
nodes=($(scontrol show hostnames "$SLURM_JOB_NODELIST"))
[ "${nodes[0]}" = "$SLURMD_NODENAME" ] && echo "${#nodes[@]} nodes, and this is the first"
export LATE=exported
srun -l bash -c 'echo $SLURM_{PROCID,LOCALID,NODEID,NTASKS,STEP_ID,GTIDS,STEP_TASKS_PER_NODE} $LATE' | sort
srun -m cyclic bash -c 'echo $SLURM_PROCID on $SLURM_NODEID' | sort
[ "$(srun -N1 -n1 -w "${nodes[1]}" printenv SLURMD_NODENAME)" = "${nodes[1]}" ] && echo "on the second"
srun -n2 --ntasks-per-node=1 -o 'rank-%t-%s' printenv SLURM_NODEID; cat rank-0-3 rank-1-3
echo input | srun -n2 --ntasks-per-node=1 -l cat | sort
printf '0 echo leader\n1-3 echo helper %%t %%o\n' >roles; srun --multi-prog roles | sort
srun -N1 -n1 sh -c 'exit 5'; echo "[$?]"
srun -N3 -n6 true; echo "[$?]"
END
batch job.sh; hide <out

# A farm of single tasks, of which the allocation holds two at a time.
cat >farm.sh <<'END'
#!/bin/bash
#SBATCH -N2 -n2 -o out
for n in 1 2 3 4; do
    srun -Q --exclusive -N1 -n1 sh -c 'mkdir busy-$SLURMD_NODENAME && sleep 1 && rmdir busy-$SLURMD_NODENAME && echo alone' &
done
wait
END
batch farm.sh; cat out
