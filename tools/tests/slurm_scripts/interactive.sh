try srun -Q echo alone
srun -Q -N2 -n3 -l bash -c 'echo $SLURM_{NODEID,NNODES,JOB_NAME}' | sort
printf 'a\nb\n' | try srun -Q wc -l
srun -Q -n11 -O -N1 -l printf x | sort | sed -n '1p;$p'
id=none
try srun -Q -N1 -n2 sh -c 'exit 4' | hide
srun -Q sh -c 'kill -9 $$' 2>/dev/null; echo "[$?]"
srun -Q no-such-program 2>/dev/null; echo "[$?]"
srun -Q -N1 -n2 -K sh -c '[ $SLURM_PROCID = 1 ] && exec sleep 60; sleep 1; exit 3' 2>/dev/null; echo "[$?]"
try salloc -Q -N2 bash -c 'echo $SLURM_{JOB_NAME,JOB_NUM_NODES,TASKS_PER_NODE}; srun printenv SLURM_NODEID | sort; exit 3'
salloc -N1 -n2 srun -n3 true 2>&1 | grep -vE 'queued|Pending|has been allocated' | sed -E 's/(job|allocation) [0-9]+/\1 ID/'
