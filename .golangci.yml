version: "2"

run:
  build-tags: [system, upgrade]

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    misspell:
      ignore-rules: [cancelled]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
    # The layers of website/docs/architecture.md. Tests may reach across them.
    depguard:
      rules:
        everywhere:
          list-mode: lax
          deny:
            - { pkg: github.com/hashicorp/nomad, desc: Caravan shares no code with Nomad }
        api:
          list-mode: lax
          files: ["${base-path}/api/**", "!$test"]
          deny: &project
            - { pkg: github.com/caravan-scheduler/nomad, desc: this layer may not import that one }
          allow:
            - github.com/caravan-scheduler/nomad/api
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api/model
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/plugins/device
            - github.com/caravan-scheduler/nomad/plugins/driver
        internal-pure:
          list-mode: lax
          files: ["${base-path}/internal/pure/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api/model
            - github.com/caravan-scheduler/nomad/internal/pure
        jobspec:
          list-mode: lax
          files: ["${base-path}/jobspec/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api/model
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/jobspec
        plugins:
          list-mode: lax
          files: ["${base-path}/plugins/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api/model
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/plugins
        drivers:
          list-mode: lax
          files: ["${base-path}/drivers/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api/model
            - github.com/caravan-scheduler/nomad/drivers
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/jobspec
            - github.com/caravan-scheduler/nomad/plugins
        scheduler:
          list-mode: lax
          files: ["${base-path}/scheduler/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api/model
            - github.com/caravan-scheduler/nomad/internal/pure
            - github.com/caravan-scheduler/nomad/jobspec$
            - github.com/caravan-scheduler/nomad/scheduler
        scheduler-leaves:
          list-mode: lax
          files: ["${base-path}/scheduler/plan/**", "${base-path}/scheduler/queue/**", "${base-path}/scheduler/quota/**", "${base-path}/scheduler/topology/**", "${base-path}/scheduler/gang/**", "!$test"]
          deny: &scheduler
            - { pkg: github.com/caravan-scheduler/nomad/scheduler, desc: see the table of the scheduling loop in architecture.md }
        scheduler-preempt:
          list-mode: lax
          files: ["${base-path}/scheduler/preempt/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/quota
        scheduler-placement:
          list-mode: lax
          files: ["${base-path}/scheduler/placement/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/topology
        scheduler-reconcile:
          list-mode: lax
          files: ["${base-path}/scheduler/reconcile/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/placement
            - github.com/caravan-scheduler/nomad/scheduler/plan
        scheduler-workload:
          list-mode: lax
          files: ["${base-path}/scheduler/workload/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/gang
            - github.com/caravan-scheduler/nomad/scheduler/reconcile
        scheduler-admission:
          list-mode: lax
          files: ["${base-path}/scheduler/admission/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/plan
            - github.com/caravan-scheduler/nomad/scheduler/preempt
            - github.com/caravan-scheduler/nomad/scheduler/quota
        scheduler-explain:
          list-mode: lax
          files: ["${base-path}/scheduler/explain/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/admission
            - github.com/caravan-scheduler/nomad/scheduler/placement
            - github.com/caravan-scheduler/nomad/scheduler/quota
            - github.com/caravan-scheduler/nomad/scheduler/reconcile
            - github.com/caravan-scheduler/nomad/scheduler/topology
            - github.com/caravan-scheduler/nomad/scheduler/workload
        # No edit to the scheduler may change how an old log replays.
        state:
          list-mode: lax
          files: ["${base-path}/nomad/state/**", "!$test"]
          deny: *scheduler
          allow:
            - github.com/caravan-scheduler/nomad/scheduler/plan
        client:
          list-mode: lax
          files: ["${base-path}/client/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api
            - github.com/caravan-scheduler/nomad/client
            - github.com/caravan-scheduler/nomad/drivers
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/jobspec
            - github.com/caravan-scheduler/nomad/plugins
        server:
          list-mode: lax
          files: ["${base-path}/nomad/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/jobspec
            - github.com/caravan-scheduler/nomad/nomad
            - github.com/caravan-scheduler/nomad/scheduler
        ui:
          list-mode: lax
          files: ["${base-path}/ui/**", "!$test"]
          deny: *project
          allow:
            - github.com/caravan-scheduler/nomad/api
            - github.com/caravan-scheduler/nomad/internal
            - github.com/caravan-scheduler/nomad/jobspec
            - github.com/caravan-scheduler/nomad/ui
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
