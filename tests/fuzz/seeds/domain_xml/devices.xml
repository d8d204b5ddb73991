<domain type="kvm"><name>a &amp; b</name><uuid>00000000-0000-0000-0000-000000000001</uuid>
<metadata><v:ignore xmlns:v="urn:vnfkit:vnuioad:ignore"/>
<b:measuring xmlns:b="urn:vnfkit:virtbench" expires="99"/></metadata>
<memory unit="KiB">1048576</memory>
<memoryBacking><hugepages><page size="2048"/></hugepages></memoryBacking>
<vcpu placement="auto" cpuset="0-3,^2" current="2">4</vcpu>
<iothreads>2</iothreads><iothreadids><iothread id="5"/></iothreadids>
<cputune><vcpupin vcpu="0" cpuset="1"/><iothreadpin iothread="5" cpuset="3"/></cputune>
<numatune><memory mode="strict" nodeset="0"/><memnode cellid="0" mode="strict" nodeset="1"/></numatune>
<cpu><numa><cell id="0" cpus="0-1"/><cell id="1" cpus="2-3"/></numa></cpu><launchSecurity/>
<devices><disk type="nvme"/>
<interface type="bridge"><source bridge="br0" network="n"/><target dev="vnet0"/>
<virtualport type="openvswitch"/></interface>
<interface type="hostdev"><source><address domain="0x0000" bus="0x81" slot="0x10" function="0x2"/></source></interface>
<hostdev type="pci"><source><address bus="2"/></source></hostdev><hostdev type="mdev"/>
</devices></domain>
