"""Many jobs, on this computer or a cluster, with the records that let a rerun resume, and a report."""
