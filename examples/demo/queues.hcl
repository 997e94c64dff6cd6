# Two teams own eight GPUs each, and lend each other what they do not use.
topology "hall" {
  levels = ["block", "rack", "host"]
}

flavor "gpu" {
  topology = "hall"
}

queue "research" {
  cohort     = "lab"
  namespaces = ["research"]

  quota "gpu" {
    resource "fake/gpu" { nominal = 8 }
  }

  preemption { reclaim_within_cohort = "any" }
}

queue "product" {
  cohort     = "lab"
  namespaces = ["product"]

  quota "gpu" {
    resource "fake/gpu" { nominal = 8 }
  }

  preemption { reclaim_within_cohort = "any" }
}
