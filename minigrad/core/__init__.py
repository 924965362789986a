"""What every op passes through: values, the registry, dispatch and the tape. Private."""
