<domain type="qemu"><vcpu cpuset="0-3,^2" current="1">2</vcpu>
<iothreads>2</iothreads><iothreadids><iothread id="5"/></iothreadids>
<devices><disk type="file" device="cdrom"/>
<disk type="block" device="disk"><source dev="/dev/a" file="/b"/><target dev="hda"/></disk>
<interface><mac address="52:54:00:00:00:01"/><source bridge="lo"/></interface>
<channel><target name="org.qemu.guest_agent.0"/></channel></devices></domain>
