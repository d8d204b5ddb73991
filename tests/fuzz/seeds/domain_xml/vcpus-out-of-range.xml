<domain><vcpu current="-1">1</vcpu></domain>
