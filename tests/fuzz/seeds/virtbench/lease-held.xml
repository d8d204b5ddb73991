<domain><vcpu>1</vcpu><metadata>
<b:measuring xmlns:b="urn:vnfkit:virtbench" version="2" expires="99999999999" pid="7"/>
</metadata></domain>
