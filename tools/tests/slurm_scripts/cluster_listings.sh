until_ '[ "$(sinfo -h -o %t)" = idle ]'
sinfo; sinfo -s; sinfo -Nl | tail -n +2 | cut -c1-69; sinfo -l | tail -n +2; sinfo -R
sinfo -h -o '%P %R %c %m %C %G %D'
sinfo -N -O NodeList:6,CPUs:.5,Memory:.8
squeue -u nobody; squeue -l -u nobody | tail -n +2
scontrol show node n2 | grep -oE '(NodeName|CPUTot|RealMemory|Gres|State|Partitions)=[^ ]*'
scontrol -o show partition | grep -oE '\b(PartitionName|Default|MaxTime|Nodes|TotalCPUs|TotalNodes)=[^ ]*'
scontrol show hostnames 'a[1-2]b[09-10],c'
scontrol show hostlist a1,a2,b,a03
sacctmgr -nP show qos format=name
sacctmgr show cluster format=cluster%12
