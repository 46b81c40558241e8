# Every value here is the default; docs/interface.md has the rest. ROS cannot read an empty list
# in every tool, so [""] stands for one.
/**:
  ros__parameters:
    cameras: [""]  # image or video topics; empty finds those under the node's namespace

    llm:
      provider: openai-compatible  # or openai, anthropic, gemini, ollama, bedrock
      base_url: ""  # empty is the provider's; for this one, http://127.0.0.1:8080/v1
      model: ""  # empty works where the server lists exactly one
      api_key_env: ""  # the name of the variable that holds the key, never the key
      api_key_file: ""  # or a file that holds the key
      timeout_s: 120.0
      max_images: 8

    prompt:
      system: ""  # what the robot is; empty uses the built-in prompt
      images: [""]  # reference photos

    image:
      format: png  # or jpeg, for thin links
      max_side: 1024  # 0 keeps every pixel
      ignore_stamps: [""]  # cameras whose stamps are on a clock of their own

    history:
      seconds: 60.0
      max_mb: 256.0

    memory:
      max_mb: 0.0  # keyframes on disk, for `find`; 0 keeps none
      max_days: 0.0  # older pictures are deleted; with 0, a full memory only grows thinner
      model: ""  # such as google/siglip-base-patch16-224, to find by description

    site:
      file: ""  # places, private places and checks; see docs/site.md

    access:
      readable: [""]  # topic globs; empty allows all
      forbidden: [""]

    watch:
      conditions: [""]  # such as "a person is in the aisle"
      calls_per_hour: 600  # for all watches; `lookout watch --list` says how often that lets them look
      detections: [""]  # such as "front/image_raw=front/detections"
      webhook_env: ""  # the name of the variable that holds the URL, never the URL

    journal:
      max_mb: 512.0  # 0 keeps no journal
      max_days: 0.0  # older records are deleted; 0 keeps by size alone

    web:
      port: 0  # 0 serves no page
      address: 127.0.0.1
