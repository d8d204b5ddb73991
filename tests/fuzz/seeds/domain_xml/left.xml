<domain><name>left</name><vcpu>1</vcpu><metadata>
<placement xmlns="urn:vnfkit:vnuioad:left" version="1" nodes="" home="-1" memory="0-1">
<original explicit="no" memory=""><vcpupin vcpu="0" cpuset="0-7"/></original>
<applied><vcpupin vcpu="0" cpuset="0-7"/></applied></placement></metadata>
<cputune><vcpupin vcpu="0" cpuset="0-7"/></cputune>
<numatune><memory mode="restrictive" nodeset="0-1"/></numatune></domain>
