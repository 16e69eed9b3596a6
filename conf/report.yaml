defaults:
  - _self_

runs: ???               # a run folder, a folder of runs, or a list of them
out: ???                # the HTML file; a .md file gets Markdown, and a .csv file a row an episode
baseline: null          # the revision that others are compared with; the lowest version, else the first run
mask: false             # hide secrets and private values
space: null             # OWNER/NAME: push the page, masked, to this static Hugging Face Space
public: false           # let anyone see the Space
dry_run: false          # list what the Space would get, and push nothing
share_content: false    # give the Space the episodes' text, masked, even where the runs have private data
