<domain><name>placed</name><vcpu>1</vcpu><metadata>
<placement xmlns="urn:vnfkit:vnuioad" version="1" nodes="1" home="1" memory="1">
<original explicit="yes" memory="0-1"><vcpupin vcpu="0" cpuset="0-7"/></original>
<applied><vcpupin vcpu="0" cpuset="4-7"/><emulatorpin cpuset="4-7"/></applied>
<previous><vcpupin vcpu="0" cpuset="0-3"/></previous></placement></metadata>
<cputune><vcpupin vcpu="0" cpuset="4-7"/><emulatorpin cpuset="4-7"/></cputune>
<numatune><memory mode="restrictive" nodeset="1"/></numatune></domain>
