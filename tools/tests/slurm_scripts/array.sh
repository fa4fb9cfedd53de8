cat >job.sh <<'END'
#!/bin/bash
#SBATCH --array=1-5:2
#SBATCH --output=part_%A_%2a.txt
echo "$SLURM_ARRAY_JOB_ID" $SLURM_ARRAY_TASK_{ID,MIN,MAX,STEP,COUNT} "$(sed -n "${SLURM_ARRAY_TASK_ID}p" list)"
echo "$SLURM_JOB_ID" >>ids
squeue -h -j "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" -o '%i %K %T'
exit $((SLURM_ARRAY_TASK_ID / 2))
END
printf '%s\n' a b c d e >list
batch job.sh
for n in 01 03 05; do sed "s/^$id /ID /; s/^${id}_/ID_/" "part_${id}_$n.txt"; done; sort -u ids | wc -l
until_ '[ "$(sacct -nP -o jobid,state | grep -c "^${id}_.|[CF]")" = 3 ]'
sacct -nP -o jobid,state,exitcode | sed -n "s/^${id}_/ID_/p"

id=$(sbatch --parsable -H -a 1-5,9%2 -J sweep --wrap true)
show() { squeue "$@" | sed -E "s/^ *${id}_/ID_/; s/ +$(id -un) / USER /"; }
show -h -n sweep
scancel "${id}_2" "${id}_[4-5]"
show -h -j "$id" -r -o '%i %t %r'
show -h --me -t PD --name=sweep -O JobArrayID:0,State:.9,Name:7,NumCPUs:3
scancel -n sweep; gone "$id"
