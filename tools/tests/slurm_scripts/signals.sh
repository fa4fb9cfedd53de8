cat >task.sh <<'END'
trap 'echo task USR1' USR1
: >started; until [ -e stop ]; do sleep 0.1; done 2>/dev/null
exit 0
END
cat >job.sh <<'END'
#!/bin/bash
#SBATCH -o out --open-mode=append --requeue
trap 'echo script USR2' USR2
srun sh task.sh &
until wait; do :; done
END
id=$(sbatch --parsable job.sh); until_ '[ -e started ]'
try scancel --signal=USR1 "$id"; until_ 'grep -q task out'
try scancel -b -s SIGUSR2 "$id"; until_ 'grep -q script out'
squeue -h -j "$id" -o '%T %D'
touch stop; gone "$id"; cat out

id=$(sbatch --parsable -o out --wrap 'touch again; exec sleep 60'); until_ '[ -e again ]'
try scancel "$id"; accounted "$id"
grep -cE "error: \*\*\* JOB $id ON n. CANCELLED AT [-0-9]+T[:0-9]+ \*\*\*" out
sacct -nP -j "$id" -o state,exitcode | sed 's/ by [0-9]*//'
batch -o out --wrap 'kill -TERM $$'; accounted "$id"; sacct -nXP -j "$id" -o state,exitcode
