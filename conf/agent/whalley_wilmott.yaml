name: whalley_wilmott
