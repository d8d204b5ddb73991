<domain type="kvm"><vcpu placement="auto">2</vcpu><metadata>
<b:measuring xmlns:b="urn:vnfkit:virtbench" version="1" expires="99" pid="7" started="8" pid_namespace="9">
<original><vcpupin vcpu="0" cpuset="0-3"/><vcpupin vcpu="1" cpuset="0-3"/><emulatorpin cpuset="0"/></original>
<unlisted><vcpupin vcpu="0" cpuset="2"/></unlisted>
<applied><vcpupin vcpu="0" cpuset="1"/></applied><previous><emulatorpin cpuset="3"/></previous>
</b:measuring></metadata>
<cputune><vcpupin vcpu="0" cpuset="1"/><vcpupin vcpu="1" cpuset="2"/><emulatorpin cpuset="3"/></cputune>
</domain>
