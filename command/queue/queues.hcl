# A flavor is a kind of node. With no node_labels it stands for all of them.
flavor "default" {}

# A job joins this queue with: queue = "team"
queue "team" {
  namespaces = ["default"]

  # What the queue's running jobs may hold together. What is not listed, apart
  # from devices, has no limit.
  quota "default" {
    resource "cpu" { nominal = 8000 }     # MHz
    resource "memory" { nominal = 16384 } # MB
    # resource "nvidia/gpu" { nominal = 8 }
  }

  # Queues of one cohort lend each other the quota that they are not using.
  # cohort = "lab"

  # preemption {
  #   reclaim_within_cohort = "any"            # take back what was lent
  #   within_queue          = "lower_priority" # let urgent jobs go first
  # }
}
