<domain><name>defined</name><vcpu>1</vcpu><metadata>
<defined xmlns="urn:vnfkit:vnuioad:defined" version="1" nodes="1" memory="1">
<vcpupin vcpu="0" cpuset="4-7"/></defined></metadata>
<cputune><vcpupin vcpu="0" cpuset="4-7"/></cputune>
<numatune><memory mode="preferred" nodeset="1"/></numatune></domain>
