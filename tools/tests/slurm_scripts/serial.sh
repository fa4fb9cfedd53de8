skip_ids
cat >job.sh <<'END'
#!/bin/bash -l
#SBATCH --job-name="first job"   # what listings call it
#SBATCH --ntasks=1 --cpus-per-task=2
#SBATCH --mem=100M

#SBATCH --time=0-00:05:00
##SBATCH --partition=none
#SBATCH -e err-%j.txt
echo "$# arguments: $1, $2"
#SBATCH --hold
for name in JOB_NAME JOB_ID JOBID NTASKS NPROCS CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE MEM_PER_NODE JOB_NUM_NODES \
    NNODES TASKS_PER_NODE JOB_NODELIST NODELIST PROCID LOCALID NODEID SUBMIT_DIR JOB_PARTITION ARRAY_TASK_ID STEP_ID; do
    echo "$name=$(printenv SLURM_$name)"
done
echo "$MINE in $PWD as $(basename "$0")"; greet
echo oops >&2
exit 3
END
greet() { echo "an exported function"; }; export -f greet
MINE='{task} é' batch job.sh 'a b' --hold
hide <"slurm-$id.out"; cat "err-$id.txt"
accounted "$id"
sacct -j "$id" -P -o JobID,JobName,State,ExitCode,AllocCPUS,ReqMem,Timelimit,NNodes | hide
sacct -j "$id" -X --format=JobName,State%4,ExitCode,partition%-12
scontrol show job "$id" | grep -oE '(JobState|ExitCode|TimeLimit|NumCPUs|Command|WorkDir|StdOut|StdErr)=.*' | sed "s/-$id/-ID/" | hide
