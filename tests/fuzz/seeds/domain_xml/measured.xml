<domain type='kvm'>
  <name>web</name><memory unit='MiB'>64</memory><vcpu>1</vcpu>
  <metadata>
    <v:measuring xmlns:v='urn:vnfkit:virtbench' version='1' expires='1'>
      <v:original><v:vcpupin vcpu='0' cpuset='1'/><v:emulatorpin cpuset='1'/></v:original>
      <v:applied><v:vcpupin vcpu='0' cpuset='0'/></v:applied>
      <v:previous><v:emulatorpin cpuset='2'/></v:previous>
    </v:measuring>
  </metadata>
  <cputune><vcpupin vcpu='0' cpuset='0'/><emulatorpin cpuset='2'/></cputune>
</domain>
