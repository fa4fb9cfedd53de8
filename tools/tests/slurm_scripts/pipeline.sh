submit() { sbatch --parsable -o /dev/null "$@"; }
first=$(submit -H --wrap 'echo first >>order')
second=$(submit --dependency=afterok:$first --wrap 'echo second >>order; exit 1')
rescue=$(submit -d afternotok:$second --wrap 'echo rescue >>order')
last=$(submit -d "afterany:$second:$rescue,afterok:$first" --wrap 'echo last >>order')
until_ "squeue -h -j $last -o %r | grep -q Dep"
squeue -h -j "$first,$last" -S i -o '%T %R'
scontrol release "$first"; gone "$last"; cat order

server=$(submit -H --wrap 'until [ -e asked ]; do sleep 0.1; done; echo served >answer')
never=$(submit -H --wrap true)
submit -Q -d "after:$server" --wrap 'touch asked' >/dev/null
id=$(submit -d "afterok:$never?afterok:$server" --wrap 'cat answer >seen')
scontrol release "$server"; gone "$id"; cat seen; scancel "$never"

map=$(submit -a 0-1 --wrap 'echo $SLURM_ARRAY_TASK_ID >map$SLURM_ARRAY_TASK_ID')
batch -a 0-1 -d "aftercorr:$map" -o 'reduce%a' --wrap 'cat map$SLURM_ARRAY_TASK_ID'; cat reduce0 reduce1
for n in 1 2; do id=$(submit -J chain -d singleton --wrap "echo begin $n >>turns; sleep 1; echo end $n >>turns"); done
gone "$id"; cat turns

id=$(submit --begin=now+1hour -t 10 -J later --wrap true)
until_ "squeue -h -j $id -o %r | grep -q Begin"
try scontrol update JobId="$id" TimeLimit=1-2 MinMemoryNode=200
squeue -j "$id" -o '%.8j|%.2t|%10l|%m'
scancel "$id"; gone "$id"
