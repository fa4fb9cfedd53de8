script() { printf "$1" >job.sh; try sbatch --hold job.sh; }
script ''
script 'echo\n'
script '#!/bin/sh\n#SBATCH -J a b\n'
script '#!/bin/sh\n#SBATCH --colour\n'
for options in '-t x' --mem=1.5G '-n 0' '-c x' '-a 5-1' -Y --open-mode=x --signal=X '--mem=1 --mem-per-cpu=1' job.sh -J; do
    try sbatch --hold --wrap true $options
done
try sbatch missing.sh
try srun
try squeue -j 999999
try scontrol show job 999999
try scontrol frobnicate
try scancel 999999
try scancel abc
try scancel
try sacct -j 999999
try sacct -n stray
sacct -nu root -o Account%256 '|' tail -1 2>/dev/null; echo "[$?]"
