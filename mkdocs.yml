site_name: vhat
theme:
  font: false
  features: [content.code.copy, navigation.sections]
use_directory_urls: false
nav:
  - index.md
  - tutorial.md
  - Guides:
      - simulators.md
      - own-simulators.md
      - never-ending.md
      - logs.md
      - log-recipes.md
      - forecasts.md
      - endings-and-quantiles.md
      - diagnose.md
      - intervals.md
      - mc-or-td.md
      - dependence.md
      - off-policy.md
      - any-observation.md
      - control.md
      - features.md
      - returns.md
      - comparing.md
      - traces.md
      - watch.md
      - scale.md
      - gallery.md
  - Reference:
      - methods.md
      - library.md
      - commands.md
      - limits.md
      - performance.md
      - architecture.md
