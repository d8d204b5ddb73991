<domain><vcpu>1</vcpu><memoryBacking><hugepages><page size="9223372036854775807"/></hugepages></memoryBacking></domain>
