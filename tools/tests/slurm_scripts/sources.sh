printf '#!/bin/sh\n#SBATCH -J lines -o out\necho "$SLURM_JOB_NAME"\n' >job.sh
batch job.sh; cat out
SBATCH_JOB_NAME=variable batch job.sh; cat out
SBATCH_JOB_NAME=variable batch --job flag job.sh; cat out
batch -o out --open-mode=append --wrap 'echo $SLURM_JOB_NAME'; cat out
printf '#!/usr/bin/awk -f\n#SBATCH -oout\nBEGIN { print ENVIRON["SLURM_JOB_NAME"] }' | batch -J piped; cat out
id=$(sbatch --parsable --hold job.sh); echo 'echo changed' >>job.sh; scontrol release "$id"; gone "$id"; cat out
mkdir sub; echo given >sub/in
batch -D sub -i in -o '%x-%3t-%n-%%.log' -J name --wrap 'pwd; cat; echo $SLURM_SUBMIT_DIR'; hide <sub/name-000-0-%.log
A=1 B=2 batch -o out --export=A,C=3 --wrap 'echo "$A/$B/$C"'; cat out
A=1 batch -o out --export=ALL,C=3 --wrap 'echo "$A/$C"'; cat out
A=1 batch -o out --export=NONE --wrap 'echo "$A/$SLURM_EXPORT_ENV"'; cat out
sbatch -o out --wrap true | sed 's/[0-9]*$/ID/'
try sbatch -Q -o /dev/null --wrap true
