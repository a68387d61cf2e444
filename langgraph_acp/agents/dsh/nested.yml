# Within another sandbox, bwrap may not mount a new /proc. The rest of dsh's own sandbox stays.
- id: sandbox
  config:
    runnerCommand:
      - /bin/sh
      - -c
      - |
        for word do
          shift
          if [ -n "${past-}" ]; then set -- "$@" "$word"; continue; fi
          [ "$word" = -- ] && past=1
          case $word in --proc | /proc) ;; *) set -- "$@" "$word" ;; esac
        done
        exec bwrap --unshare-user "$@"
      - runner
    runnerFailureSignatures: ["bwrap: "]
